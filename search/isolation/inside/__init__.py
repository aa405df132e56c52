"""What runs inside the user's Python processes, and notes what no system call shows.

Their children load it too, perhaps in another environment. So it imports only itself and the
standard library, and keeps to the syntax of Python 3.8.
"""
