"""Three clustering papers, made runnable and checkable."""
