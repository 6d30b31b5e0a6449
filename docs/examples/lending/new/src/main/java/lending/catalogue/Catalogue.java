package lending.catalogue;

import java.util.Comparator;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

import lending.model.Book;
import lending.util.Isbn;
import lending.util.LendingException;

public class Catalogue {
    private final Map<String, Book> books = new ConcurrentHashMap<>();

    public void add(Book book) {
        books.put(book.getIsbn(), book);
    }

    public Book load(String line) throws LendingException {
        var fields = Fields.of(line);
        if (fields.size() != 3 || !Isbn.isValid(fields.get(0))) {
            throw new LendingException(400, "Bad line: " + line);
        }
        var book = new Book(fields.get(0), fields.get(1), Integer.parseInt(fields.get(2)));
        add(book);
        return book;
    }

    public Book find(String isbn) {
        return books.get(Isbn.digits(isbn));
    }

    public Iterator<String> getIsbns() {
        return List.copyOf(books.keySet()).iterator();
    }

    /** The newest first. */
    public List<Book> search(String word) {
        return books.values().stream()
                .filter(book -> book.getTitle().toLowerCase().contains(word.toLowerCase()))
                .sorted(Comparator.comparingInt(Book::getYear).reversed().thenComparing(Book::getIsbn))
                .toList();
    }
}
