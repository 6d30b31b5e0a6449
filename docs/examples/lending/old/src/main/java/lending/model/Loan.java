package lending.model;

import java.util.Date;

import lending.util.Dates;

public class Loan {
    private final Member member;
    private final Book book;
    private final Date due;

    public Loan(Member member, Book book, Date start) {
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

    public Date getDue() {
        return new Date(due.getTime());
    }

    public int daysLate(Date on) {
        return Math.max(0, Dates.daysBetween(due, on));
    }

    public void close() {
        member.detach(this);
    }
}
