"""Well-known places and abbreviations that the time zone database has no name for."""

PLACES = {
    "America/New_York": "NYC, Boston, Philadelphia, Atlanta, Miami, Washington DC, EST, EDT",
    "America/Chicago": "Dallas, Houston, Austin, Minneapolis, New Orleans, Texas",
    "America/Los_Angeles": "San Francisco, San Diego, Seattle, Las Vegas, California, PST, PDT",
    "America/Denver": "Salt Lake City, Colorado, MDT",
    "Europe/London": "UK, Britain, England, Scotland, Wales, Inghilterra, Großbritannien, "
    "Manchester, Liverpool, Leeds, Bristol, Edinburgh, Glasgow, Cardiff, Belfast",
    "Europe/Berlin": "Munich, München, Hamburg, Cologne, Köln, Frankfurt, Stuttgart, Düsseldorf, "
    "Leipzig, Dortmund, Bremen, Dresden, Hannover, Nürnberg, Bonn, CET, CEST, MEZ, MESZ",
    "Europe/Rome": "Milan, Milano, Naples, Napoli, Turin, Torino, Florence, Firenze, Venice, "
    "Venezia, Palermo, Genova, Bologna, Bari, Catania, Verona, Padova, Trieste, Cagliari",
    "Europe/Paris": "Marseille, Lyon, Toulouse, Bordeaux, Lille",
    "Europe/Madrid": "Barcelona, Seville, Sevilla, Bilbao, Málaga",
    "Europe/Zurich": "Geneva, Genève, Genf, Ginevra, Basel, Bern, Lausanne, Lugano",
    "Europe/Vienna": "Graz, Linz, Salzburg, Innsbruck",
    "Europe/Amsterdam": "Holland, Rotterdam",
    "Europe/Lisbon": "Porto",
    "Europe/Athens": "Thessaloniki, EET",
    "Europe/Istanbul": "Turkey, Ankara",
    "Europe/Moscow": "St Petersburg, Saint Petersburg",
    "America/Toronto": "Montreal, Ottawa",
    "America/Mexico_City": "Guadalajara",
    "America/Sao_Paulo": "Rio de Janeiro, Brasília",
    "Africa/Lagos": "Abuja",
    "Africa/Johannesburg": "Cape Town, Durban",
    "Africa/Cairo": "Giza",
    "Africa/Accra": "Kumasi",
    "Asia/Jerusalem": "Tel Aviv",
    "Asia/Dubai": "UAE, Abu Dhabi",
    "Asia/Karachi": "Lahore, Islamabad",
    "Asia/Kolkata": "Delhi, Mumbai, Bangalore, Bengaluru, Chennai, Pune",
    "Asia/Bangkok": "Chiang Mai",
    "Asia/Shanghai": "Beijing, Peking, Pechino, Shenzhen, Guangzhou",
    "Asia/Tokyo": "Osaka, Kyoto, JST",
    "Australia/Sydney": "Canberra",
    "Pacific/Auckland": "Wellington",
}
"""When several zones fit an answer, they are offered in this order."""

COUNTRIES = {"usa": "US"}
