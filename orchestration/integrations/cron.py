"""When a cron expression is due, in a time zone."""

import re
from datetime import UTC, datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from croniter import croniter
from django.core.exceptions import ValidationError
from django.utils import timezone
from django.utils.translation import gettext as _

# croniter also takes seconds, years and random fields, with which a schedule could flood or could not be foretold.
_PLAIN = re.compile(r"@\w+|\S+(\s+\S+){4}")
_RANDOM = re.compile(r"(?i)\br")
_ONE_VALUE = re.compile(r"(?i)\b0*(\w+)-0*\1\b(/\d+)?")  # croniter would take 9-9 for all the way round the clock


def next_after(expression: str, zone_name: str, moment: datetime) -> datetime:
    """A time that the clocks skip is due as they jump. One that they repeat is due once, unless every hour is."""
    zone = ZoneInfo(zone_name)
    times = croniter(_ONE_VALUE.sub(r"\1", expression), moment.astimezone(zone))
    hours = times.expanded[1]
    while True:
        due = times.get_next(datetime).astimezone(UTC)
        if hours == ["*"] or len(hours) == 24 or not due.astimezone(zone).fold:
            return due


def validate_expression(expression: str) -> None:
    if not _PLAIN.fullmatch(expression) or _RANDOM.search(expression) or not croniter.is_valid(expression):
        raise ValidationError(
            _("Give the minute, hour, day of the month, month and day of the week, as in 0 9 * * 1-5.")
        )
    try:
        next_after(expression, "UTC", timezone.now())
    except ValueError:
        raise ValidationError(_("No date fits this expression.")) from None


@cache
def zones() -> list[str]:
    return sorted(available_timezones() - {"localtime", "Factory"})


def validate_zone(name: str) -> None:
    if name not in zones():
        raise ValidationError(_("Name a time zone such as UTC, Europe/Berlin or Asia/Shanghai."))


def local(moment: datetime, zone_name: str) -> datetime:
    return moment.astimezone(ZoneInfo(zone_name)).replace(microsecond=0)
