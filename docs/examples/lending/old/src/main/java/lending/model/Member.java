package lending.model;

import java.util.Vector;

public class Member {
    private final String card;
    private final MemberType type;
    private final Vector loans = new Vector();

    public Member(String card, MemberType type) {
        if (type == null) {
            throw new IllegalArgumentException("A member needs a type");
        }
        this.card = card;
        this.type = type;
    }

    public String getCard() {
        return card;
    }

    public MemberType getType() {
        return type;
    }

    public int getLoanCount() {
        return loans.size();
    }

    public boolean mayBorrow() {
        return loans.size() < type.getLimit();
    }

    void attach(Loan loan) {
        loans.addElement(loan);
    }

    void detach(Loan loan) {
        loans.removeElement(loan);
    }
}
