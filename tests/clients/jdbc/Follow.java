import java.sql.*;

/** {@code Follow PORT QUERY} prints the first column of each row as soon as it comes. */
public class Follow {
    public static void main(String[] args) throws SQLException {
        try (Connection db = DriverManager.getConnection("jdbc:postgresql://127.0.0.1:" + args[0] + "/main", "ada", "")) {
            db.setAutoCommit(false);
            Statement statement = db.createStatement();
            statement.setFetchSize(1);
            for (ResultSet rows = statement.executeQuery(args[1]); rows.next(); ) {
                System.out.println(rows.getString(1));
            }
        }
    }
}
