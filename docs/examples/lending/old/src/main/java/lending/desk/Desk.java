package lending.desk;

import java.util.Date;
import java.util.Hashtable;
import java.util.Iterator;
import java.util.TreeMap;
import java.util.Vector;

import lending.catalogue.Catalogue;
import lending.fines.FinePolicy;
import lending.model.Book;
import lending.model.Loan;
import lending.model.Member;
import lending.util.Dates;
import lending.util.LendingException;
import lending.util.Money;
import lending.util.Text;

public class Desk {
    private final Catalogue catalogue;
    private final FinePolicy policy;
    private final Hashtable loans = new Hashtable();
    private final Vector listeners = new Vector();

    public Desk(Catalogue catalogue, FinePolicy policy) {
        this.catalogue = catalogue;
        this.policy = policy;
    }

    public synchronized void listen(DeskListener listener) {
        listeners.addElement(listener);
    }

    public synchronized Loan lend(Member member, String isbn, Date on) throws LendingException {
        Book book = catalogue.find(isbn);
        if (book == null) {
            throw new LendingException(404, "No such book: " + isbn);
        }
        if (loans.containsKey(book.getIsbn())) {
            throw new LendingException(409, book + " is out");
        }
        if (!member.mayBorrow()) {
            throw new LendingException(403, member.getCard() + " has too many books");
        }
        Loan loan = new Loan(member, book, on);
        loans.put(book.getIsbn(), loan);
        return loan;
    }

    public synchronized Money takeBack(String isbn, Date on) throws LendingException {
        Loan loan = (Loan) loans.remove(isbn);
        if (loan == null) {
            throw new LendingException(404, "Not on loan: " + isbn);
        }
        loan.close();
        Money fine = policy.fine(loan.daysLate(on));
        for (int i = 0; i < listeners.size() && fine.getCents() > 0; i++) {
            ((DeskListener) listeners.elementAt(i)).fined(loan.getMember().getCard(), fine.getCents());
        }
        return fine;
    }

    public synchronized String overdue(Date on) {
        Vector lines = new Vector();
        for (Iterator each = new TreeMap(loans).values().iterator(); each.hasNext();) {
            Loan loan = (Loan) each.next();
            if (loan.daysLate(on) > 0) {
                lines.addElement(Text.pad(loan.getBook().getTitle(), 20) + Dates.format(loan.getDue()));
            }
        }
        return Text.join(lines, "\n");
    }

    public String offers(String word) {
        Vector found = catalogue.search(word);
        return found.isEmpty() ? "Nothing found" : Text.join(found, ", ");
    }
}
