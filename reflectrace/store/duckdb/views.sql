-- What users query. Columns may be added, and are never removed or renamed. docs/store.md describes them.

CREATE OR REPLACE VIEW episodes AS
SELECT id, agent, variant, task, labels, status, verdict,
    verdict IN ('stalled', 'oscillating', 'regressing', 'churning') AS stuck,
    evidence, stuck_at, stuck_tokens, stuck_cost_usd, finding_kinds, attempt_count, max_attempts, span_count,
    input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, reasoning_tokens, cost_usd,
    tokens_partial, cost_partial, make_timestamp(start_ns // 1000) AS started_at, duration_s, rerun, origin,
    damaged
FROM internal.summaries
WHERE NOT loose;

CREATE OR REPLACE VIEW attempts AS
SELECT e.id AS episode_id, a.attempt AS "index", a.attempt,
    coalesce(a.output, o.text) AS output, a.passed, a.score, a.scores,
    coalesce(a.feedback, f.text) AS feedback, coalesce(a.reflection, r.text) AS reflection, a.correct,
    a.input_tokens, a.output_tokens, a.cache_read_tokens, a.cache_write_tokens, a.reasoning_tokens, a.cost_usd,
    a.tokens_partial, a.cost_partial, a.duration_s
FROM internal.attempt_rows a
JOIN internal.summaries e ON e.unit = a.unit
LEFT JOIN internal.texts o ON o.unit = a.unit AND o.key = a.output_key
LEFT JOIN internal.texts f ON f.unit = a.unit AND f.key = a.feedback_key
LEFT JOIN internal.texts r ON r.unit = a.unit AND r.key = a.reflection_key;

CREATE OR REPLACE VIEW steps AS
SELECT CASE WHEN NOT e.loose THEN e.id END AS episode_id, s.id, s.parent, s.trace_id, s.attempt,
    s.kind, s.role, s.name, s.status, s.error, coalesce(s.output, o.text) AS output, s.model, s.purpose,
    s.input_tokens, s.output_tokens, s.cache_read_tokens, s.cache_write_tokens, s.reasoning_tokens, s.cost_usd,
    make_timestamp(s.start_ns // 1000) AS started_at, s.duration_s
FROM internal.step_rows s
JOIN internal.summaries e ON e.unit = s.unit
LEFT JOIN internal.texts o ON o.unit = s.unit AND o.key = s.output_key;

CREATE OR REPLACE VIEW findings AS
SELECT e.id AS episode_id, f.kind, f.message, f.steps, f.advice
FROM internal.finding_rows f
JOIN internal.summaries e ON e.unit = f.unit;

CREATE OR REPLACE VIEW lessons AS
SELECT l.lesson_id AS id, l.text, l.operation, CASE WHEN NOT e.loose THEN e.id END AS episode_id,
    l.attempt, l.step, l.in_prompt, make_timestamp(l.start_ns // 1000) AS used_at
FROM internal.lesson_rows l
JOIN internal.summaries e ON e.unit = l.unit;

-- A read recalls the latest write of the same text before it. Episodes arrive in any order, so this is a join.
CREATE OR REPLACE VIEW internal.recalls AS
SELECT DISTINCT r.unit AS read_unit, r.step AS read_step, w.unit AS write_unit, w.step AS write_step
FROM (FROM internal.lesson_rows WHERE operation = 'read') r
ASOF JOIN (FROM internal.lesson_rows WHERE operation IN ('write', 'update')) w
    ON w.lesson_id = r.lesson_id AND w.start_ns <= r.start_ns;

CREATE OR REPLACE VIEW lineage AS
SELECT e.id AS episode_id, l.source, l.relation, l.target,
    coalesce(l.source_episode, e.id) AS source_episode, e.id AS target_episode
FROM internal.edge_rows l
JOIN internal.summaries e ON e.unit = l.unit
UNION ALL
SELECT reader.id, c.read_step, 'recalls', c.write_step, reader.id, writer.id
FROM internal.recalls c
JOIN internal.summaries reader ON reader.unit = c.read_unit
JOIN internal.summaries writer ON writer.unit = c.write_unit
WHERE c.read_unit <> c.write_unit;
