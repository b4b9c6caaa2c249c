"""The names of the routes: the APIs and programs through which requests reach a provider.

A route selects the syntax in which a change is written. It never changes a cost.
"""

CLAUDE_CODE = "claude-code"
MESSAGES_API = "messages"
BEDROCK_CONVERSE = "bedrock"
BEDROCK_INVOKE = "bedrock-invoke"
"""Bedrock's InvokeModel, which takes a Messages API body. Only a log can show it."""
LITELLM = "litellm"
OPENAI_API = "openai"

BEDROCK_ROUTES = frozenset({BEDROCK_CONVERSE, BEDROCK_INVOKE})
