"""A LangGraph whose callbacks are not as they were."""

import langgraph.callbacks
import loops

import reflectrace as rt

del langgraph.callbacks.GraphCallbackHandler
rt.instrument()
print(loops.evaluator()[0].invoke({"topic": "slow1"})["grade"])
