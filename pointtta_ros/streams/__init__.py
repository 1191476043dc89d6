"""The per-frame code that live topics, bags and files all go through."""
