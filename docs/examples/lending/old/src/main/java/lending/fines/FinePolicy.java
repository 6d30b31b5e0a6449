package lending.fines;

import lending.util.Money;

public interface FinePolicy {
    Money fine(int daysLate);
}
