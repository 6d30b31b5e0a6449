package lending.fines;

import lending.util.Money;

/** Nothing for two days, and double from the fifteenth. */
public class DailyFine implements FinePolicy {
    private final Money perDay;

    public DailyFine(Money perDay) {
        this.perDay = perDay;
    }

    public Money fine(int daysLate) {
        if (daysLate <= 2) {
            return Money.ZERO;
        }
        Money fine = perDay.times(daysLate);
        if (daysLate > 14) {
            fine = fine.plus(perDay.times(daysLate - 14));
        }
        return fine;
    }
}
