"""Ids and text that would be harmful if a page interpreted them as markup, a URL or a property name."""

TRUSTER_ID = '<img src=x onerror="alert(1)">'
TRUSTEE_ID = "</a><script>alert(2)</script> a/b?c=d&e#f%20+" + "w" * 150
RATER_ID = "javascript:alert(3)"
ITEM_IDS = ["__proto__", "<b>item</b>", '"><svg onload=alert(4)>']
FAILURE_CAUSE = "the disk is <i>full</i>"
READ_KEY = "only-for-reading"


def create_title(item):
    return f"<u>On</u> {item} &amp;"
