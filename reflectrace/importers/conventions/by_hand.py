"""reflectrace's own attributes that a program in any language may set on its spans."""

from typing import get_args

from reflectrace.core import attributes as attr
from reflectrace.importers.conventions.convention import Convention, kinds
from reflectrace.model import Kind

# Any other attribute under `reflectrace.` is kept aside, since the store would take it for a recorded fact.
ALLOWED = (
    attr.TASK,
    attr.MAX_ATTEMPTS,
    attr.COST,
    attr.LABEL_PREFIX,
    attr.INPUT,
    attr.OUTPUT,
    "reflectrace.review.",
)

CONVENTION = Convention(
    span_kinds=(kinds(attr.KIND, **{kind: kind for kind in get_args(Kind)}),),
    inputs=(attr.INPUT,),
    outputs=(attr.OUTPUT,),
    costs=(attr.COST,),
)
