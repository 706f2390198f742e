import java.net.URI;
import org.apache.flink.runtime.rest.util.RestMapperUtils;

/** Reads replies as Flink's clients do. Each argument is a class of Flink's messages, "=" and a URL. */
public class FlinkReads {
    public static void main(String[] args) throws Exception {
        for (String arg : args) {
            String[] pair = arg.split("=", 2);
            Class<?> message = Class.forName("org.apache.flink.runtime." + pair[0]);
            RestMapperUtils.getFlexibleObjectMapper().readValue(URI.create(pair[1]).toURL(), message);
            System.out.println(pair[0]);
        }
    }
}
