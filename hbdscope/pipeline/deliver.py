"""E-mail, Slack and the like, through Apprise. The addresses hold passwords, so no message repeats them."""

import hashlib
import logging
import re
from contextlib import suppress
from pathlib import Path

import filelock

from hbdscope.errors import Problem
from hbdscope.reports.text import markdown_text
from hbdscope.schemas.settings import Settings


def deliver(settings: Settings, page: Path) -> None:
    """Send a week's summary and page to each address that has not had them."""
    if not settings.notify or "-W" not in page.stem:
        return
    log = page.with_name("delivered.txt")
    failed = []
    with filelock.FileLock(page.with_name(".delivery-lock"), mode=0o600):
        log.touch(0o600)
        for number, address in enumerate(settings.notify, 1):
            receipt = (
                f"{page.stem} {hashlib.scrypt(address.encode(), salt=b'hbdscope', n=2**14, r=8, p=1).hex()[:12]}\n"
            )
            if receipt in log.read_text():
                continue
            if _send(address, f"GPU report {page.stem}", page.with_suffix(".md").read_text(encoding="utf-8"), page):
                with log.open("a") as file:
                    file.write(receipt)
            else:
                failed.append(str(number))
    if failed:
        raise Problem(
            f"could not send {page.stem} to address {', '.join(failed)} of `notify`. The next run tries again."
        )


def alert(settings: Settings, failure: str) -> None:
    """Say that a run failed. A source that stays down is reported once, not on every run."""
    last = Path(settings.lake, "snapshots", "last-alert")
    digest = hashlib.sha256(re.sub(r"\d+", "", failure).encode(errors="replace")).hexdigest()  # times in it change
    if not failure:
        last.unlink(missing_ok=True)
    elif not last.exists() or last.read_text() != digest:
        sent = [_send(address, "hbdscope run failed", markdown_text(failure)) for address in settings.notify]
        if any(sent):
            with suppress(OSError):  # the failure may be a full disk
                last.write_text(digest)


def _send(address: str, title: str, body: str, attachment: Path | None = None) -> bool:
    import apprise

    logging.getLogger("apprise").disabled = True
    service = apprise.Apprise(address)
    can_attach = attachment and all(server.attachment_support and server.service_name != "Slack" for server in service)
    return bool(service.notify(body, title, body_format="markdown", attach=str(attachment) if can_attach else None))
