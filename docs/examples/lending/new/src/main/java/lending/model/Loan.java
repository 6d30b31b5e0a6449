package lending.model;

import java.time.Instant;

import lending.util.Dates;

public class Loan {
    private final Member member;
    private final Book book;
    private final Instant due;

    public Loan(Member member, Book book, Instant start) {
        this.member = member;
        this.book = book;
        this.due = Dates.openDayAfter(start, member.getType().getLoanDays());
        member.attach(this);
    }

    public Member getMember() {
        return member;
    }

    public Book getBook() {
        return book;
    }

    public Instant getDue() {
        return due;
    }

    public int daysLate(Instant on) {
        return Math.max(0, Dates.daysBetween(due, on));
    }

    public void close() {
        member.detach(this);
    }
}
