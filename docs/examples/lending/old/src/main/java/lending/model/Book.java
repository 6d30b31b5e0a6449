package lending.model;

import lending.util.Isbn;
import lending.util.Text;

public class Book {
    private final String isbn;
    private final String title;
    private final int year;

    public Book(String isbn, String title, int year) {
        this.isbn = Isbn.digits(isbn);
        this.title = Text.clean(title);
        this.year = year;
    }

    public String getIsbn() {
        return isbn;
    }

    public String getTitle() {
        return title;
    }

    public int getYear() {
        return year;
    }

    public String toString() {
        return new StringBuffer(title).append(" (").append(year).append(")").toString();
    }
}
