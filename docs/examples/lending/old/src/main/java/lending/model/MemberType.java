package lending.model;

public final class MemberType {
    public static final MemberType ADULT = new MemberType("adult", 3, 21);
    public static final MemberType CHILD = new MemberType("child", 1, 14);

    private final String label;
    private final int limit;
    private final int loanDays;

    private MemberType(String label, int limit, int loanDays) {
        this.label = label;
        this.limit = limit;
        this.loanDays = loanDays;
    }

    public int getLimit() {
        return limit;
    }

    public int getLoanDays() {
        return loanDays;
    }

    public String toString() {
        return label;
    }
}
