"""Which conversation does a call belong to, and what changed since its last call?"""
