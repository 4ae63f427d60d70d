<clickhouse>
  <!-- Far from the tests' own zone, so that any reliance on either shows. -->
  <timezone>Asia/Tokyo</timezone>
</clickhouse>
