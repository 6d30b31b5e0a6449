package lending.util;

import java.text.SimpleDateFormat;
import java.util.Calendar;
import java.util.Date;

public final class Dates {
    private static final long DAY = 24L * 60 * 60 * 1000;

    private Dates() {
    }

    /** The desk is closed on Sundays, so such a day moves to the Monday. */
    public static Date openDayAfter(Date start, int days) {
        Calendar calendar = Calendar.getInstance();
        calendar.setTime(start);
        calendar.add(Calendar.DATE, Math.max(0, Math.min(days, 365)));
        if (calendar.get(Calendar.DAY_OF_WEEK) == Calendar.SUNDAY) {
            calendar.add(Calendar.DATE, 1);
        }
        return calendar.getTime();
    }

    public static int daysBetween(Date from, Date to) {
        return (int) ((to.getTime() - from.getTime()) / DAY);
    }

    public static String format(Date date) {
        return new SimpleDateFormat("yyyy-MM-dd").format(date);
    }
}
