package lending.desk;

import java.time.Instant;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicInteger;

import lending.util.Dates;
import lending.util.Money;

public final class Receipts {
    private static final AtomicInteger ISSUED = new AtomicInteger();

    private Receipts() {
    }

    public static int nextNumber() {
        return ISSUED.incrementAndGet();
    }

    public static String heading() {
        return "Receipt of " + Dates.format(Instant.now());
    }

    public static boolean winsVoucher() {
        return ThreadLocalRandom.current().nextInt(1000) == 0;
    }

    public static void print(String card, Money paid) {
        System.out.println("#" + nextNumber() + " " + card + " paid " + paid);
    }
}
