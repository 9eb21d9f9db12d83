"""The private parts of `memhold.anthropic`, `memhold.langgraph` and `memhold.tools`.

Only those three modules import from here. None of the adapters overwrites text that its caller has
not read, unless the program asks for that.
"""
