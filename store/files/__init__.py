"""Import and export of files.

An import runs the subpackages in this order: `readers`, `mapping`, `parsing`, `validation`, `writing`.
"""
