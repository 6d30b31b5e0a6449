package lending.desk;

import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;

import lending.catalogue.Catalogue;
import lending.fines.FinePolicy;
import lending.model.Loan;
import lending.model.Member;
import lending.util.Dates;
import lending.util.LendingException;
import lending.util.Money;
import lending.util.Text;

public class Desk {
    private final Catalogue catalogue;
    private final FinePolicy policy;
    private final Map<String, Loan> loans = new TreeMap<>();
    private final List<DeskListener> listeners = new ArrayList<>();

    public Desk(Catalogue catalogue, FinePolicy policy) {
        this.catalogue = catalogue;
        this.policy = policy;
    }

    public synchronized void listen(DeskListener listener) {
        listeners.add(listener);
    }

    public synchronized Loan lend(Member member, String isbn, Instant on) throws LendingException {
        var book = catalogue.find(isbn);
        if (book == null) {
            throw new LendingException(404, "No such book: " + isbn);
        }
        if (loans.containsKey(book.getIsbn())) {
            throw new LendingException(409, book + " is out");
        }
        if (!member.mayBorrow()) {
            throw new LendingException(403, member.getCard() + " has too many books");
        }
        var loan = new Loan(member, book, on);
        loans.put(book.getIsbn(), loan);
        return loan;
    }

    public synchronized Money takeBack(String isbn, Instant on) throws LendingException {
        var loan = loans.remove(Objects.requireNonNull(isbn));
        if (loan == null) {
            throw new LendingException(404, "Not on loan: " + isbn);
        }
        loan.close();
        var fine = policy.fine(loan.daysLate(on));
        for (var listener : listeners) {
            if (fine.cents() > 0) {
                listener.fined(loan.getMember().getCard(), fine.cents());
            }
        }
        return fine;
    }

    public synchronized String overdue(Instant on) {
        var late = loans.values().stream().filter(loan -> loan.daysLate(on) > 0);
        var lines = late.map(loan -> Text.pad(loan.getBook().getTitle(), 20) + Dates.format(loan.getDue()));
        return Text.join(lines.toList(), "\n");
    }

    public String offers(String word) {
        var found = catalogue.search(word);
        return found.isEmpty() ? "Nothing found" : Text.join(found, ", ");
    }
}
