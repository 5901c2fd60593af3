"""What is kept from one call to the next: plain values with stable hashes, and no prompt text."""
