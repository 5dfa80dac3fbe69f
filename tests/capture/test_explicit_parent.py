"""A framework's callback names the parent of its step, which need not be the current one."""


def test_the_applications_own_spans_get_the_same_parent(script):
    ran = script("""
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider
        import reflectrace as rt
        from reflectrace.capture.specs import Spec
        from reflectrace.integrations.frameworks.hooks import Described, start_step

        trace.set_tracer_provider(TracerProvider())
        with rt.episode():
            outer = start_step(Described(Spec(kind="generate"), "outer", {}))
            inner = start_step(Described(Spec(kind="tool"), "inner", {}), outer.frame)
            print(inner.frame.span.parent.span_id == outer.frame.span.get_span_context().span_id)
    """)
    assert ran.out == "True\n"
