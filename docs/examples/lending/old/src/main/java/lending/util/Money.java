package lending.util;

/** An amount in cents. */
public final class Money implements Comparable {
    public static final Money ZERO = new Money(0);

    private final long cents;

    public Money(long cents) {
        this.cents = cents;
    }

    public long getCents() {
        return cents;
    }

    public Money plus(Money other) {
        return new Money(cents + other.cents);
    }

    public Money times(int factor) {
        return new Money(cents * factor);
    }

    public Money percent(int rate) {
        return new Money((cents * rate + 50) / 100);
    }

    public int compareTo(Object other) {
        long theirs = ((Money) other).cents;
        return cents < theirs ? -1 : (cents == theirs ? 0 : 1);
    }

    public boolean equals(Object other) {
        if (!(other instanceof Money)) {
            return false;
        }
        return ((Money) other).cents == cents;
    }

    public int hashCode() {
        return new Long(cents).hashCode();
    }

    public String toString() {
        StringBuffer text = new StringBuffer();
        if (cents < 0) {
            text.append('-');
        }
        long rest = Math.abs(cents % 100);
        text.append(Math.abs(cents / 100)).append(rest < 10 ? ".0" : ".").append(rest);
        return text.toString();
    }
}
