"""LangGraph: a run of a graph is an episode, and its nodes and tasks are the steps."""

import importlib
from functools import partial
from typing import Any, cast

from reflectrace.capture import wrappers
from reflectrace.capture.generators import GeneratorStep
from reflectrace.capture.steps import OpenStep
from reflectrace.capture.wrappers import Function
from reflectrace.integrations.frameworks.hooks import Hooks
from reflectrace.integrations.frameworks.langgraph.listener import Listener
from reflectrace.integrations.frameworks.langgraph.runs import Run


def attach(hooks: Hooks) -> None:
    graph = importlib.import_module("langgraph.pregel").Pregel
    ambient = importlib.import_module("langchain_core.runnables.config").var_child_runnable_config
    handler = importlib.import_module("langgraph.callbacks").GraphCallbackHandler
    listener_class = type("Reflectrace", (Listener, handler), {})

    def recorded(target: Function) -> Function:
        def stream(self: Any, input: Any, config: Any = None, *args: Any, **kwargs: Any) -> Any:
            call = target
            if hooks.is_active:
                with hooks.guarded():
                    handlers = [*_handlers(config), *_handlers(ambient.get())]
                    if outer := next((one for one in handlers if isinstance(one, Listener)), None):
                        outer.meet(self)
                    else:
                        run = Run(hooks, self, input, config or {}, handlers)
                        config = _with_handler(config or {}, listener_class(hooks, run))
                        call = wrappers.traced(target, partial(_start, run))
            return call(self, input, config, *args, **kwargs)

        return stream

    # `invoke`, `batch`, `astream_events` and the others all go through these two.
    for name in ("stream", "astream"):
        hooks.replace(graph, name, recorded, takes=("input", "config"))


def _start(run: Run, *_: object) -> OpenStep:
    run.start()
    step: GeneratorStep = run
    return cast(OpenStep, step)


def _handlers(config: Any) -> list[Any]:
    callbacks = (config or {}).get("callbacks") or []
    return list(getattr(callbacks, "handlers", callbacks))


def _with_handler(config: Any, handler: object) -> dict[str, Any]:
    callbacks: Any = config.get("callbacks") or []
    if not hasattr(callbacks, "add_handler"):
        return {**config, "callbacks": [*callbacks, handler]}
    manager = callbacks.copy()
    manager.add_handler(handler)
    return {**config, "callbacks": manager}
