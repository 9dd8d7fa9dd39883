"""Tools from an OpenAPI 3 file. This needs `pip install 'sandcell[openapi]'`.

The document may be OpenAPI 3.0 or 3.1, and a URL is not fetched. The host sends the requests, so
the cell needs no network and sees no credential. Without `base_url`, a request goes to the first
absolute URL in the operation's, the path's or the document's `servers`, with each variable at its
default. The values of `headers` and `query` are text or `Secret`s, which are read at once.

## Names and rules

A tool's name is its `operationId`, and rules use that name: `"repos/delete"` is `repos_delete` only
in scripts. Without an id, `GET /pets/{id}` is `get_pets_by_id`. Operations that share an id all get
that suffix, as in `list_get_pets`. The first tag is the tool's group.

GET and HEAD are allowed by default. Every other method has the rule `ask` until the policy gives it
another.

## Arguments

Arguments are checked against the document's schemas before anything is sent.

- A path, query, header or cookie parameter, in any style or as JSON `content`, is an argument of
  its name. A later one of the same name is `NAME_query`, `NAME_header` or `NAME_cookie`.
- A JSON, form or multipart body with fixed properties has an argument for each that is not
  `readOnly`, so a rule's `max` can bound it. It is `NAME_body` if a parameter has the name.
- Any other body is the argument `body`, which takes data, text or bytes.
- A file in a multipart body, or a part with no type, takes bytes, or
  `{"filename": "a.csv", "content": b"..."}`.
- An operation that takes JSON, and also a media type that carries a file, has the arguments of
  both. A call that gives a file is sent in that type, unless the JSON takes it as base64. Any other
  is sent as JSON.
- In a merge patch, no key is required, and `None` removes one. If plain JSON is listed first, only
  the calls that need a patch are sent as one. Elsewhere, `None` for an optional argument that
  cannot be null leaves it out.
- A `date-time` takes a `datetime`, or its text. One with no zone is taken as the host's local time.
- A `oneOf` with a `discriminator` takes a value that fits the branch that its tag names.

A path argument is escaped, so `?`, `#` and `/` stay text. It raises `ValueError` if it is empty,
has a `.` or `..` segment, or once decoded gives another path of the document, as `"me"` does for
`/users/{id}` beside `/users/me`. Some servers route `%2F` as `/`. If such a server has endpoints
that the document leaves out, give the parameter a `pattern` that admits no slash. A header argument
cannot hold a line break.

## Results

A JSON response gives its data, and text, XML or YAML gives a `str`. Any other body gives `bytes`.
No body gives `None`, or for HEAD a dict of the headers. A status other than 2xx, or a response past
`max_bytes`, raises `HTTPError`, a `RuntimeError` with the status, any `Retry-After` and the start
of the body. No response raises `ConnectionError` or `TimeoutError`. Nothing is retried.

With `with_headers=True`, a call gives `{"status", "headers", "links", "body"}` instead. Headers
have lower-case names, such as `location`, and leave out cookies. `links` has the `Link` header by
relation, each with its `url`, and its `query` as the operation's arguments. So
`op(**page["links"]["next"]["query"])` asks for the next page.

Up to five redirects are followed, within the origin only; 301 and 302 only for GET and HEAD.
Cookies that the API sets are not kept.

## Credentials

A parameter that `headers` or `query` sets is not an argument, nor are `Authorization`, `Host` and
the other headers that frame a request. With credentials, `Range` is not one either.

These become `[redacted]` in results and errors, and so in the store: every `Secret`, and plain
values of 8 characters or more whose name is in `securitySchemes` or looks like a credential's
(`Authorization`, `Cookie`, `…-Token`, `…-Api-Key`). JSON and URL escapes are seen through; an API
that echoes a secret in some other encoding is not.

Credentials go to whichever servers the document names, so pass `base_url` if you do not trust it.
They go over plain HTTP only to loopback, or to a `base_url` that you gave. The host's `httpx`
logger shows each URL at level INFO, with the values of `query`.

## Files

A `$ref` to another file or a URL is never fetched. In a schema it stands for anything. In a
parameter, a body or a path it leaves that operation out, with a warning on the `sandcell` logger;
bundle the files first. Swagger 2 must be converted.

YAML is read as JSON's types, so `no` and `2024-01-01` are text. A file may have 128 MiB; YAML may
nest 200 deep, and its aliases may stand for five million values.
"""

from sandcell._tools.openapi.tools import OpenAPITools

__all__ = ["OpenAPITools"]
