package lending.catalogue;

import java.util.Collections;
import java.util.Comparator;
import java.util.Enumeration;
import java.util.Hashtable;
import java.util.Vector;

import lending.model.Book;
import lending.util.Isbn;
import lending.util.LendingException;

public class Catalogue {
    private final Hashtable books = new Hashtable();

    public void add(Book book) {
        books.put(book.getIsbn(), book);
    }

    public Book load(String line) throws LendingException {
        Vector fields = Fields.of(line);
        if (fields.size() != 3 || !Isbn.isValid((String) fields.elementAt(0))) {
            throw new LendingException(400, "Bad line: " + line);
        }
        int year = Integer.parseInt((String) fields.elementAt(2));
        Book book = new Book((String) fields.elementAt(0), (String) fields.elementAt(1), year);
        add(book);
        return book;
    }

    public Book find(String isbn) {
        return (Book) books.get(Isbn.digits(isbn));
    }

    public Enumeration getIsbns() {
        return books.keys();
    }

    /** The newest first. */
    public Vector search(String word) {
        Vector found = new Vector();
        for (Enumeration each = books.elements(); each.hasMoreElements();) {
            Book book = (Book) each.nextElement();
            if (book.getTitle().toLowerCase().indexOf(word.toLowerCase()) >= 0) {
                found.addElement(book);
            }
        }
        Collections.sort(found, new Comparator() {
            public int compare(Object first, Object second) {
                Book a = (Book) first;
                Book b = (Book) second;
                if (a.getYear() != b.getYear()) {
                    return a.getYear() < b.getYear() ? 1 : -1;
                }
                return a.getIsbn().compareTo(b.getIsbn());
            }
        });
        return found;
    }
}
