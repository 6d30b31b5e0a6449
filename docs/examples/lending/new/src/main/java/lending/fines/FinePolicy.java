package lending.fines;

import lending.util.Money;

@FunctionalInterface
public interface FinePolicy {
    Money fine(int daysLate);
}
