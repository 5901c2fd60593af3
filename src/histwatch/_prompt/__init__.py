"""What is in this request? Its messages, and the state, memory and documents inside them."""
