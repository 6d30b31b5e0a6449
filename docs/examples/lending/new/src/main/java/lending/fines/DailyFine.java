package lending.fines;

import lending.util.Money;

/** Nothing for two days, and double from the fifteenth. */
public class DailyFine implements FinePolicy {
    private final Money perDay;

    public DailyFine(Money perDay) {
        this.perDay = perDay;
    }

    @Override
    public Money fine(int daysLate) {
        return daysLate <= 2 ? Money.ZERO : perDay.times(daysLate).plus(perDay.times(Math.max(0, daysLate - 14)));
    }
}
