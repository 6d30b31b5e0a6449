package lending.desk;

import java.util.Date;
import java.util.Random;

import lending.util.Dates;
import lending.util.Money;

public final class Receipts {
    private static int issued;

    private Receipts() {
    }

    public static synchronized int nextNumber() {
        return ++issued;
    }

    public static String heading() {
        return "Receipt of " + Dates.format(new Date());
    }

    public static boolean winsVoucher() {
        return new Random().nextInt(1000) == 0;
    }

    public static void print(String card, Money paid) {
        System.out.println("#" + nextNumber() + " " + card + " paid " + paid);
    }
}
