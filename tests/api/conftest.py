from client import api

__all__ = ["api"]
