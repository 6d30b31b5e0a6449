package lending.model;

import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;

public class Member {
    private final String card;
    private final MemberType type;
    private final List<Loan> loans = new CopyOnWriteArrayList<>();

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
        loans.add(loan);
    }

    void detach(Loan loan) {
        loans.remove(loan);
    }
}
