package lending.fines;

import lending.util.Money;

public final class Fines {
    private Fines() {
    }

    public static FinePolicy capped(FinePolicy policy, Money most) {
        return daysLate -> {
            var fine = policy.fine(daysLate);
            return fine.compareTo(most) > 0 ? most : fine;
        };
    }

    public static FinePolicy reduced(FinePolicy policy, int percent) {
        return daysLate -> policy.fine(daysLate).percent(100 - percent);
    }
}
