"""Recognising the page that a server sends in place of a file."""

import re

_WEB_PAGE = re.compile(
    rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)?"
    rb"<(!doctype\s+html|html|head|body|title|script|meta|h1|error)[\s>]",
    re.IGNORECASE | re.DOTALL,
)


def is_web_page(head: bytes) -> bool:
    """Whether a file that begins with `head` is HTML, or a storage service's XML error."""
    return _WEB_PAGE.match(head) is not None
