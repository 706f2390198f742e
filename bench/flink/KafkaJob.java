import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import com.fasterxml.jackson.databind.PropertyNamingStrategies;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import org.apache.flink.api.common.serialization.DeserializationSchema;
import org.apache.flink.api.common.serialization.SerializationSchema;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;

/** The two ends of the window job, on Flink's connector for Kafka. */
final class KafkaJob {
    private KafkaJob() {}

    static KafkaSource<Event> source(Options options) {
        return KafkaSource.<Event>builder()
                .setBootstrapServers(options.server)
                .setTopics("events")
                .setStartingOffsets(OffsetsInitializer.earliest())
                .setBounded(OffsetsInitializer.latest())
                .setProperty("max.poll.records", "5000")
                .setValueOnlyDeserializer(new FromJson(options.serializer))
                .build();
    }

    static KafkaSink<Workloads.Totals> sink(Options options) {
        return KafkaSink.<Workloads.Totals>builder()
                .setBootstrapServers(options.server)
                .setDeliveryGuarantee(DeliveryGuarantee.AT_LEAST_ONCE)
                .setProperty("batch.size", "262144")
                .setRecordSerializer(KafkaRecordSerializationSchema.<Workloads.Totals>builder()
                        .setTopic("totals").setValueSerializationSchema(new ToJson()).build())
                .build();
    }

    private record ToJson() implements SerializationSchema<Workloads.Totals> {
        @Override public byte[] serialize(Workloads.Totals t) {
            return ("{\"user_id\":" + t.userId + ",\"count\":" + t.count + ",\"sum\":" + t.sum + "}").getBytes(StandardCharsets.UTF_8);
        }
    }

    private record FromJson(String serializer) implements DeserializationSchema<Event> {
        private static final ObjectReader READER =
                new ObjectMapper().setPropertyNamingStrategy(PropertyNamingStrategies.SNAKE_CASE).readerFor(Event.class);

        @Override public void open(InitializationContext context) { Run.current.begin(); }
        @Override public Event deserialize(byte[] json) throws IOException { return READER.readValue(json); }
        @Override public boolean isEndOfStream(Event e) { return false; }
        @Override public TypeInformation<Event> getProducedType() { return Event.type(serializer); }
    }
}
