"""Where conversations and profiles are kept between calls. A store knows none of the rules."""
