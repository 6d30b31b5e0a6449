package lending.util;

import java.time.DayOfWeek;
import java.time.Duration;
import java.time.Instant;
import java.time.ZoneId;

public final class Dates {
    private Dates() {
    }

    /** The desk is closed on Sundays, so such a day moves to the Monday. */
    public static Instant openDayAfter(Instant start, int days) {
        var day = start.atZone(ZoneId.systemDefault()).plusDays(Math.max(0, Math.min(days, 365)));
        return day.plusDays(day.getDayOfWeek() == DayOfWeek.SUNDAY ? 1 : 0).toInstant();
    }

    public static int daysBetween(Instant from, Instant to) {
        return (int) Duration.between(from, to).toDays();
    }

    public static String format(Instant date) {
        return date.atZone(ZoneId.systemDefault()).toLocalDate().toString();
    }
}
