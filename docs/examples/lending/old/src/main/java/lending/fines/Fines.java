package lending.fines;

import lending.util.Money;

public final class Fines {
    private Fines() {
    }

    public static FinePolicy capped(final FinePolicy policy, final Money most) {
        return new FinePolicy() {
            public Money fine(int daysLate) {
                Money fine = policy.fine(daysLate);
                return fine.compareTo(most) > 0 ? most : fine;
            }
        };
    }

    public static FinePolicy reduced(final FinePolicy policy, final int percent) {
        return new FinePolicy() {
            public Money fine(int daysLate) {
                return policy.fine(daysLate).percent(100 - percent);
            }
        };
    }
}
