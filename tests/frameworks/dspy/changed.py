"""A version of DSPy that lacks one of the hooks."""

import answers
import dspy

import reflectrace as rt

del dspy.Tool.acall
rt.instrument()
print(answers.solve("refine: Peru, which learns"))
