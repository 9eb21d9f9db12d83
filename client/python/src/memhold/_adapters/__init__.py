"""The private parts of the adapters, such as `memhold.langgraph` and `memhold.tools`.

Only the adapters import from here. None of them overwrites text that its caller has not read,
unless the program asks for that.
"""
