package lending.model;

import java.util.Locale;

public enum MemberType {
    ADULT(3, 21),
    CHILD(1, 14);

    private final int limit;
    private final int loanDays;

    MemberType(int limit, int loanDays) {
        this.limit = limit;
        this.loanDays = loanDays;
    }

    public int getLimit() {
        return limit;
    }

    public int getLoanDays() {
        return loanDays;
    }

    @Override
    public String toString() {
        return name().toLowerCase(Locale.ROOT);
    }
}
