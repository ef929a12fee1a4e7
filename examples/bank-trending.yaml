title: Bank customers and trending videos

user_table: {path: bank.zip, member: bank-full.csv}
users:
  age: {cuts: [30, 60]}
  wealth: {column: balance, above: median}
  job:
    groups: {office: [admin., management], none: [student, retired, unemployed]}
    other: trade
sensitive: age

item_table: {path: youtube-trending.csv, id: video_id}
arms:
  likes: {quantiles: 3}
  topic:
    column: category_id
    groups: {music: [10], news: [25]}
    other: rest

reward:
  mean: 0.2 + 0.1 * likes + 0.05 * wealth + 0.2 * age * (topic == "news")
  noise: 0.1

graph: {require: [age -> R]}
safe: [{arm: {topic: rest}, bound: 0.05}]
policies: [d-ucb, d-ts, f-ts]
thresholds: [0.15]
