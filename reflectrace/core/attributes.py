"""Span attribute names. They are stored, so they never change.

The GenAI names are spelled out because the constants that OpenTelemetry ships lag behind its conventions.
"""

OPERATION = "gen_ai.operation.name"
PROVIDER = "gen_ai.provider.name"
REQUEST_MODEL = "gen_ai.request.model"
RESPONSE_MODEL = "gen_ai.response.model"
RESPONSE_ID = "gen_ai.response.id"
FINISH_REASONS = "gen_ai.response.finish_reasons"
TIME_TO_FIRST_CHUNK = "gen_ai.response.time_to_first_chunk"
AGENT = "gen_ai.agent.name"
VARIANT = "gen_ai.agent.version"
TOOL_NAME = "gen_ai.tool.name"
TOOL_ARGUMENTS = "gen_ai.tool.call.arguments"
TOOL_RESULT = "gen_ai.tool.call.result"
INPUT_MESSAGES = "gen_ai.input.messages"
OUTPUT_MESSAGES = "gen_ai.output.messages"

# Input tokens include the cached ones, and output tokens the reasoning ones.
INPUT_TOKENS = "gen_ai.usage.input_tokens"
OUTPUT_TOKENS = "gen_ai.usage.output_tokens"
CACHE_READ_TOKENS = "gen_ai.usage.cache_read.input_tokens"
CACHE_WRITE_TOKENS = "gen_ai.usage.cache_write.input_tokens"
REASONING_TOKENS = "gen_ai.usage.reasoning.output_tokens"
COST = "reflectrace.cost_usd"
COST_PARTIAL = "reflectrace.cost_partial"  # a flag: the request used something whose price is not known
UNSEEN = "reflectrace.unseen"  # the request could not be read, and went out this way

ERROR_TYPE = "error.type"
HTTP_STATUS = "http.response.status_code"
RETRY = "http.request.resend_count"
SERVER = "server.address"

KIND = "reflectrace.kind"
ROLE = "reflectrace.role"
NAME = "reflectrace.name"
INPUT = "reflectrace.input"
OUTPUT = "reflectrace.output"
ATTEMPT = "reflectrace.attempt"
EPISODE_ID = "reflectrace.episode.id"
TASK = "reflectrace.task"
SERIES = "reflectrace.series"
FUNCTION = "reflectrace.function"  # the function that an episode is a call of; a `with` block has none
MAX_ATTEMPTS = "reflectrace.max_attempts"
LABEL_PREFIX = "reflectrace.label."

PASSED = "reflectrace.review.passed"
SCORE = "reflectrace.review.score"
SCORES_PREFIX = "reflectrace.review.scores."
FEEDBACK = "reflectrace.review.feedback"
PASS_AT = "reflectrace.review.pass_at"
PASS_PATTERN = "reflectrace.review.pass_pattern"  # on an episode's step, for its inferred critiques
CORRECT = "reflectrace.outcome.correct"
MEMORY_OPERATION = "reflectrace.memory.operation"

# The version of the reader that took the output, or the review, out of the step's result.
OUTPUT_READER = "reflectrace.reader.output"
REVIEW_READER = "reflectrace.reader.review"

# On a step that another instrumentation recorded: that one's name; what was worked out from the rest of the trace,
# and is worked out again when more of it comes; and how often the step was written anew, each time 1 ns later.
SOURCE = "reflectrace.source"
INFERRED = "reflectrace.inferred"
REVISION = "reflectrace.revision"
SERVICE = "service.name"

# On a step whose kind the analysis inferred. It is never in a journal, unless an export was imported.
INFERRED_ROLE = "reflectrace.inferred_role"

# On an episode's step: the options of the `run` or `instrument` that it was recorded under, as JSON.
INSTRUMENTED = "reflectrace.instrumented"

# On a framework's validation of a reply: the class of the error with which it asks for another.
VALIDATOR = "reflectrace.validator"

# On a node of a graph. The value is `ROUTES` if what runs next depends on its result, and else `PLAIN`.
NODE, ROUTES, PLAIN = "reflectrace.node", "routes", "plain"

# Flags, present only when true.
REJECTED = "reflectrace.validator.rejected"  # the validator asked for another reply, and did not break down
ASIDE = "reflectrace.aside"  # a framework's own errand, such as picking a speaker: no part of the loop
FIELDS = (
    "reflectrace.fields"  # the request inside was written from this step's input, and parsed into its result
)
ENDS_LOOP = "reflectrace.ends_loop"  # the model called this tool to leave the framework's loop
AUTOMATIC = "reflectrace.automatic"  # no function stands for this episode: its requests were grouped by task
OUTPUT_PICKED = (
    "reflectrace.output.picked"  # the user's `output=` chose what a critique's review is read from
)
OF_RESULT = "reflectrace.outcome.of_result"  # the outcome grades the episode's result, not one attempt
IN_PROMPT = "reflectrace.memory.in_prompt"  # the source says that these lessons were in the prompt
UNTIMED = "reflectrace.untimed"  # the source had no times: ours only keep the order
USAGE_SHARED = "reflectrace.usage_shared"  # the tokens or the cost are a share of what a whole run used
CHECK = "reflectrace.check"  # the critique is the agent's own, and does not decide whether it goes on
ABANDONED = "reflectrace.stream.abandoned"  # the caller stopped reading before the end
CUT_OFF = "reflectrace.cut_off"  # a limit ended the episode, so its stopping shows no pass
PAUSED = "reflectrace.paused"  # it stopped to wait, as for a person, and has no result yet
STATE = "reflectrace.state"  # the episode's result is a graph's whole state, and its output a draft in that
NO_CONTENT = "reflectrace.no_content"  # digests stand in for the text
ADVISED_STOP = "reflectrace.advised_stop"  # `should_stop` said yes during this episode

# On the episode of a replay or fork: which it is, of what, and for a fork from which step and with what change.
RERUN = "reflectrace.rerun"
ORIGIN = "reflectrace.rerun.origin"
FORKED_AT = "reflectrace.rerun.at"
CHANGE = "reflectrace.rerun.change"
# On a step that was served from a recording. What it once used is kept under the prefix, where nothing adds it up.
REPLAYED = "reflectrace.replayed"
REPLAYED_PREFIX = "reflectrace.replayed."
AWAITED = "reflectrace.awaited"  # a plain function returned a coroutine, and the result is that coroutine's
TOKENS = (INPUT_TOKENS, OUTPUT_TOKENS, CACHE_READ_TOKENS, CACHE_WRITE_TOKENS, REASONING_TOKENS)
USAGE = (*TOKENS, COST)

# On exported spans only. A step has fields for these, or they are derived from its episode.
STATUS = "reflectrace.status"  # running or interrupted, which a span's own status cannot say
UNENDED = "reflectrace.unended"  # the step has no end, and the span's is made up
NANOSECONDS = "reflectrace.nanoseconds"  # "start,end": what a format that counts microseconds leaves out
EXACT_CONTENT = "reflectrace.exact.content"
EXACT_ATTRIBUTES = "reflectrace.exact.attributes"
EPISODE_PREFIX = "reflectrace.episode."
RELATION = "reflectrace.relation"  # on a link
WAS_CUT = "reflectrace.cut"  # the span was too large to send whole

EVALUATION_EVENT = "gen_ai.evaluation.result"
EVALUATION_NAME = "gen_ai.evaluation.name"
EVALUATION_SCORE = "gen_ai.evaluation.score.value"
EVALUATION_LABEL = "gen_ai.evaluation.score.label"
EXPLANATION = "gen_ai.evaluation.explanation"
# The names of two events on an episode's span, and of their main attributes.
VERDICT_EVENT = "reflectrace.verdict"
FINDING_EVENT = "reflectrace.finding"
EXCEPTION_EVENT = "exception"
EXCEPTION_TYPE = "exception.type"
EXCEPTION_MESSAGE = "exception.message"
EXCEPTION_TRACEBACK = "exception.stacktrace"

# OpenInference's names, which Phoenix and Langfuse read.
OPENINFERENCE_KIND = "openinference.span.kind"
OPENINFERENCE_COST = "llm.cost.total"
INPUT_VALUE = "input.value"
INPUT_TYPE = "input.mime_type"
OUTPUT_VALUE = "output.value"
OUTPUT_TYPE = "output.mime_type"
