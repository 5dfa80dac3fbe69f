"""Turn an error from ClickHouse or its driver into one sentence that says what to do."""

import re
import ssl

from urllib3.exceptions import HTTPError, ReadTimeoutError

from reflectrace.store.clickhouse.address import PASSWORD, Address

# The server's error codes.
_LOGIN_FAILED = (192, 193, 194, 516)
_NOT_GRANTED, _NO_TABLE, _NO_DATABASE = 497, 60, 81
_TOO_SLOW = (159, 160)
_TOO_LARGE = (158, 241, 307, 396)
# People often give these by mistake, because the collector's configuration has them.
_NATIVE_PORTS = (9000, 9440)
_MOST_QUOTED = 200


def explained(error: BaseException, address: Address, *, connected: bool) -> str:
    """`connected` is whether the server has answered before."""
    where, table = f"ClickHouse at {address.server}", f"{address.database}.{address.table}"
    numbered = re.search(r"\b[Cc]ode: (\d+)", str(error))
    code, causes = int(numbered[1]) if numbered else None, _causes(error)
    if code in _LOGIN_FAILED:
        return f'{where} refused the user "{address.user}": check the name, and the password in {PASSWORD}.'
    if code == _NOT_GRANTED:
        return f'The user "{address.user}" may not read {table}: grant it SELECT on that table.'
    if code == _NO_DATABASE:
        return f'{where} has no database "{address.database}": end the URL with the one that the collector fills.'
    if code == _NO_TABLE:
        return f"{where} has no table {table}: let the collector make it, or name another with ?table=NAME."
    if code in _TOO_SLOW or (connected and any(isinstance(cause, ReadTimeoutError) for cause in causes)):
        return (
            f"A query ran too long on {where}: look at less with --since,"
            f" or allow more than {address.timeout_s} s with ?timeout=SECONDS in the URL."
        )
    if code in _TOO_LARGE:
        return f"A query passed the limits on memory or rows of {where}: look at less with --since."
    if code is not None:
        message = str(error).rpartition("DB::Exception: ")[2].partition("\n")[0][:_MOST_QUOTED]
        return f"{where} refused a query with error {code}: {message.rstrip('. ')}."
    if address.port in _NATIVE_PORTS:
        return f"Port {address.port} is for ClickHouse's native protocol: give its HTTP port, 8123 or 8443."
    if any(isinstance(cause, ssl.SSLError) for cause in causes):
        advice = "check the port, and name your authority in SSL_CERT_FILE"
        return f"There is no trusted TLS connection to {where}: {advice}."
    if any(isinstance(cause, HTTPError | OSError) for cause in causes):
        port = "HTTPS port" if address.secure else "HTTP port (for HTTPS, add ?secure=true)"
        return f"Cannot reach {where}: check that it is running, and that this is its {port}."
    status = re.search(r"HTTP status (\d+)", str(error))
    how = f" with HTTP {status[1]}" if status else ""
    return f"{address.server} answered{how}, and not as ClickHouse does: check the URL and the server."


def _causes(error: BaseException | None) -> list[BaseException]:
    found: list[BaseException] = []
    while error is not None and error not in found:
        found.append(error)
        error = error.__cause__ or error.__context__
    return found
