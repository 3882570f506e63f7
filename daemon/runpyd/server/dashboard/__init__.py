"""The web page: who may open it, what it reads, and its files in `static/`."""
