"""What `memhold.anthropic`, `memhold.langgraph` and `memhold.tools` are made of."""
