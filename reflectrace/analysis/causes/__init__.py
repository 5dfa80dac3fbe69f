"""Why loops get stuck: the causes of one episode, and those that many share."""
